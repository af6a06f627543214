"""Steps on TensorFlow, under any `tf.distribute` strategy."""

import numpy as np
import tensorflow as tf

from keras_highway.inference import backends, hardware
from keras_highway.layers._common import Tensor
from keras_highway.training.steppers.base import SEED_STATE, Chunk, Stepper


class BackendStepper(Stepper):
    def prepare(self) -> None:
        # XLA is far slower than oneDNN on a CPU. On a GPU it compiles the whole step, or all but
        # the update where that has to wait for other replicas.
        self._gradients, self._one_step = self._differentiate, self._step
        model = self.objective.model
        xla = hardware.gpu() and (model is None or backends.supports_xla(model))
        if xla and self.cluster.strategy:
            self._gradients = tf.function(self._differentiate, jit_compile=True, autograph=False)
        elif xla:
            self._one_step = tf.function(self._step, jit_compile=True, autograph=False)
        self._run = backends.traced(
            self._distributed_step if self.cluster.strategy else self._steps
        )

    def run(self, chunk: Chunk) -> np.ndarray:
        if not self.cluster.strategy:
            count = len(chunk.y)
            if missing := self.steps_a_call - count:  # The graph takes one shape, and skips these.
                chunk = Chunk(*(np.pad(a, [(0, missing)] + [(0, 0)] * (a.ndim - 1)) for a in chunk))
            return self._run(self.resident, np.array(count, "int32"), *chunk)
        sums = np.zeros(2)
        for batch in zip(*chunk, strict=True):
            parts = (np.array_split(array, self.cluster.local_replicas) for array in batch)
            spread = [self.cluster.per_replica([tf.constant(p) for p in part]) for part in parts]
            sums += self._run(*spread)
        return sums

    def start_from(self, values: list[np.ndarray]) -> None:
        super().start_from(values)
        if not self.cluster.strategy:
            return
        states = [variable.value for variable in self.variables if variable.name == SEED_STATE]

        def own_masks() -> None:
            """Replica 0 keeps the stored seeds, so a checkpoint of it restores them all."""
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group
            for state in states:
                state.assign_add(tf.cast(tf.stack([replica, 0]), state.dtype))

        self.cluster.strategy.run(own_masks)

    def _differentiate(self, resident: Tensor, *batch: Tensor) -> tuple[list[Tensor], Tensor]:
        with tf.GradientTape() as tape:
            loss, sums = self.loss(resident, *batch)
        return tape.gradient(loss, [v.value for v in self.objective.trainable]), sums

    def _step(self, resident: Tensor, *batch: Tensor) -> Tensor:
        gradients, sums = self._gradients(resident, *batch)
        self.optimizer.apply_gradients(zip(gradients, self.objective.trainable, strict=True))
        return sums

    def _steps(self, resident: Tensor, count: Tensor, *chunk: Tensor) -> Tensor:
        def body(i: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
            return i + 1, sums + self._one_step(resident, *(array[i] for array in chunk))

        start = (0, tf.zeros(2))
        if self.steps_a_call == 1:
            return body(*start)[1]
        return tf.while_loop(lambda i, _: i < count, body, start, parallel_iterations=1)[1]

    def _distributed_step(self, *batch: Tensor) -> Tensor:
        sums = self.cluster.strategy.run(self._step, (None, *batch))
        return self.cluster.strategy.reduce("SUM", sums, axis=None)
