# The shipped predictions of `cnn_full`. They need no data and no network, and nothing is trained on them.
extends: cnn_full
source: reference
