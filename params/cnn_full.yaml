# Questions rebuilt from all the CNN stories, split as the official corpus is. The recipes suit two CPU cores.
source: cnn_stories
splits: official
held_out: cnn_held_out.txt   # stories behind the real questions that we score on
tagger: rules             # finds the names; `parser` gives the classifier its parses
parser: auto

embeddings: glove
embedding_dim: 100
hidden_size: 128
optimizer: adam
learning_rate: 0.003
bilinear_rate: 0.04       # at the full rate the attention saturates, and learning is several times slower
batch_size: 64
group_by_passage: true    # each passage is encoded once for all its questions
epochs: 4
halve_after: 1

seeds: 1
stanford_reader.seeds: 3
classifier.train_fraction: 0.03   # it gains little from more, and parsing all takes most of an hour
train_beyond: false               # chapter 7 shows what has been run; true trains the rest

papers_recipe.epochs: 2
papers_recipe.embedding_init: uniform

# The reader's ablations, and the unchanged reader that they are compared with
control.hidden_size: 64
control.epochs: 2

# The other rows of Table 2 get an hour of one core at most.
deep_lstm.hidden_size: 64
deep_lstm.epochs: 1          # it cannot share the work on a passage
impatient_reader.hidden_size: 64
impatient_reader.epochs: 1   # it attends again at every word of the question
uniform_reader.hidden_size: 64
uniform_reader.epochs: 1
attentive_reader.hidden_size: 64
attentive_reader.epochs: 3
attentive_reader.halve_after: 2
window_memnet.batch_size: 256   # an update moves every row of its ten tables, so it makes few
window_memnet.epochs: 3
window_memnet.halve_after: 2
window_memnet_selfsup.batch_size: 256
window_memnet_selfsup.epochs: 2
window_memnet_selfsup.halve_after: 1
window_memnet_selfsup.seeds: 3

# Less data needs more passes.
reader_1_percent.epochs: 24
reader_1_percent.halve_after: 20
reader_3_percent.epochs: 16
reader_3_percent.halve_after: 13
reader_10_percent.epochs: 10
reader_10_percent.halve_after: 7
reader_30_percent.epochs: 7
reader_30_percent.halve_after: 4

# Beyond the paper
attention_sum.hidden_size: 64
attention_sum.epochs: 3
attention_sum.halve_after: 1
gated_attention.hidden_size: 48
gated_attention.question_flag: true
gated_attention.epochs: 2
gated_attention.halve_after: 1
match_reader.hidden_size: 32
match_reader.vocabulary_size: 30000
match_reader.train_embeddings: false
match_reader.learning_rate: 0.003
match_reader.epochs: 3
match_reader.halve_after: 1
masked_lm.lm_cue: "Highlights:"
