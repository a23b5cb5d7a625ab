# The Children's Book Test, common nouns. The ten candidates of each question become its entities.
extends: cnn
source: cbt_cn
distance_cap: 5   # Hill et al.'s value for this corpus
