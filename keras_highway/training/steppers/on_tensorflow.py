"""Steps on TensorFlow, under any `tf.distribute` strategy."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from keras_highway.layers._common import Tensor
from keras_highway.training import hardware
from keras_highway.training.steppers.base import SEED_STATE, Chunk, Stepper


class BackendStepper(Stepper):
    def prepare(self) -> None:
        # XLA is far slower than oneDNN on a CPU. On a GPU it compiles the whole step, or all but
        # the update where that has to wait for other replicas.
        xla = hardware.gpu() is not None
        if self.cluster.strategy:
            self._gradients = tf.function(self._differentiate, jit_compile=True) if xla else self._differentiate
            self._run = tf.function(self._distributed_step, autograph=False)
        else:
            self._gradients = self._differentiate
            self._one_step = tf.function(self._step, jit_compile=xla, autograph=False)
            steps = self._steps if self.steps_a_call > 1 else self._first_step
            self._run = tf.function(steps, reduce_retracing=True, autograph=False)

    def run(self, chunk: Chunk) -> np.ndarray:
        if not self.cluster.strategy:
            return self._run(self.resident, *chunk).numpy()
        sums = np.zeros(2)
        for batch in zip(*chunk, strict=True):
            parts = (np.array_split(array, self.cluster.local_replicas) for array in batch)
            spread = [self.cluster.per_replica([tf.constant(p) for p in part]) for part in parts]
            sums += self._run(*spread).numpy()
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

    @staticmethod
    def inference(model: keras.Model) -> Callable[[np.ndarray], np.ndarray]:
        @tf.function(jit_compile=hardware.gpu() is not None, autograph=False)
        def forward(x: Tensor) -> Tensor:
            return tf.cast(model(tf.cast(x, tf.float32), training=False), tf.float32)

        return lambda x: forward(x).numpy()

    def _differentiate(self, resident: Tensor, *batch: Tensor) -> tuple[list[Tensor], Tensor]:
        with tf.GradientTape() as tape:
            loss, sums = self.loss(resident, *batch)
        return tape.gradient(loss, [v.value for v in self.objective.trainable]), sums

    def _step(self, resident: Tensor, *batch: Tensor) -> Tensor:
        gradients, sums = self._gradients(resident, *batch)
        self.optimizer.apply_gradients(zip(gradients, self.objective.trainable, strict=True))
        return sums

    def _first_step(self, resident: Tensor, *chunk: Tensor) -> Tensor:
        return self._one_step(resident, *(array[0] for array in chunk))

    def _steps(self, resident: Tensor, *chunk: Tensor) -> Tensor:
        def body(i: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
            return i + 1, sums + self._one_step(resident, *(array[i] for array in chunk))

        count = tf.shape(chunk[0])[0]
        return tf.while_loop(lambda i, _: i < count, body, (0, tf.zeros(2)), parallel_iterations=1)[1]

    def _distributed_step(self, *batch: Tensor) -> Tensor:
        sums = self.cluster.strategy.run(self._step, (None, *batch))
        return self.cluster.strategy.reduce("SUM", sums, axis=None)
