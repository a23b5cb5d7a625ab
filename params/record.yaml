# ReCoRD, the successor of this task. Put SuperGLUE's ReCoRD.zip in RCLIB_DATA, or give `data_path` a copy in that form
# or the Hub's. Its test set has no answers, so the figures are on dev. The recipe is the paper's for CNN, untuned.
extends: cnn
source: record
