"""Models that carry a description, as those from `train` do, without the training."""

from keras_highway.layers.metadata import Description
from keras_highway.zoo import heads


def labelled(model, class_names, /, **fields):
    return heads.described(model, Description(tuple(class_names), **fields))
