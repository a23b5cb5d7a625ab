# The shipped predictions of `cnn_full`. They need no data and no network, and nothing is trained on them.
extends: cnn_full
source: reference
parser: spacy   # the one that the shipped classifiers had. It need not be installed.
