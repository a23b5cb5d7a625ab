# Questions rebuilt from all the CNN stories, split as the official corpus is. The recipes suit two CPU cores.
source: cnn_stories
splits: official
held_out: cnn_held_out.txt   # stories behind the real questions that we score on
tagger: rules             # finds the names; `parser` gives the classifier its parses
parser: auto

embeddings: glove
embedding_dim: 100
hidden_size: 64
optimizer: adam
learning_rate: 0.002
batch_size: 64
group_by_passage: true    # each passage is encoded once for all its questions
epochs: 5
halve_after: 2

seeds: 1
stanford_reader.seeds: 3
classifier.train_fraction: 0.03   # it gains little from more, and parsing all would take hours
papers_recipe.epochs: 2
papers_recipe.embedding_init: uniform
train_beyond: false               # chapter 7 shows what has been run; true trains the rest
