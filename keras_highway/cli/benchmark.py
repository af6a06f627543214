"""benchmark."""


def add_arguments(parser):
    pass


def run(arguments):
    raise NotImplementedError
