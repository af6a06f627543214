"""`python -m keras_highway` is the `keras-highway` command."""

import sys

from keras_highway.cli import main

sys.exit(main())
