# The Children's Book Test, named entities. The ten candidates of each question become its entities.
extends: cnn
source: cbt_ne
distance_cap: 5   # Hill et al.'s value for this corpus
