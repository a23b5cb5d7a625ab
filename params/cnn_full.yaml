# Questions rebuilt from all the CNN stories, split as the official corpus is. The recipes suit two CPU cores.
source: cnn_stories
splits: official
tagger: rules             # finds the names; `parser` gives the classifier its parses
parser: auto

embeddings: glove
embedding_dim: 100
embedding_init: uniform
hidden_size: 64
optimizer: adam
learning_rate: 0.002
batch_size: 64
group_by_passage: true    # each passage is encoded once for all its questions
epochs: 5
halve_after: 2
