# Questions rebuilt from all the CNN stories, split as the official corpus is. The recipes were chosen on dev, and
# docs/differences.md explains them. All but the Deep LSTM's suit two CPU cores.
source: cnn_stories
splits: official
held_out: cnn_held_out.txt   # stories behind the real questions that we score on
wide_questions: 20000        # comparisons of our runs are decided on these; no model is chosen on them
tagger: rules                # finds the names; `parser` gives the classifier its parses
parser: auto
classifier.train_fraction: 0.03   # it gains little from more, and parsing all takes most of an hour
train_beyond: false               # chapter 7 shows what has been run; true trains the rest

# Any reader, yours too, unless it has lines of its own below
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

stanford_reader.optimizer: muon
stanford_reader.learning_rate: 0.006
stanford_reader.bilinear_rate: 0.1
stanford_reader.halve_after: null
stanford_reader.cooldown: 0.6
stanford_reader.weight_decay: 0.1
stanford_reader.dropout: 0.1
stanford_reader.trained_words: 1000   # the other words keep their first vectors, which they would overfit
stanford_reader.batch_size: 128
stanford_reader.curriculum: [20, 50, 50, 50, 50, 50, 50, 100, 100, 0]
stanford_reader.seeds: 5

# The paper's own training. Its batches stay grouped by passage, which a CPU needs.
papers_recipe.hidden_size: 128
papers_recipe.epochs: 30
papers_recipe.patience_epochs: 5
papers_recipe.seeds: 5
papers_tanh.seeds: 3

# The reader's ablations, and the unchanged reader that they are compared with
control.hidden_size: 64
control.learning_rate: 0.008
control.batch_size: 256
control.epochs: 12
control.seeds: 3

# Less data needs more passes.
reader_1_percent.epochs: 20
reader_1_percent.seeds: 1
reader_3_percent.epochs: 14
reader_3_percent.seeds: 1
reader_10_percent.epochs: 9
reader_10_percent.seeds: 1
reader_30_percent.epochs: 6
reader_30_percent.seeds: 1

# The other rows of Table 2
uniform_reader.optimizer: muon
uniform_reader.learning_rate: 0.008
uniform_reader.halve_after: null
uniform_reader.cooldown: 0.6
uniform_reader.weight_decay: 0.1
uniform_reader.dropout: 0.1
uniform_reader.trained_words: 1000
uniform_reader.batch_size: 128
uniform_reader.predict_over: entities
uniform_reader.shuffled_markers: 40
uniform_reader.epochs: 2
uniform_reader.curriculum: [100, 0, 0]   # it must count mentions, which takes the whole passage
uniform_reader.copy_init: true
uniform_reader.seeds: 3

attentive_reader.hidden_size: 64
attentive_reader.optimizer: muon
attentive_reader.learning_rate: 0.008
attentive_reader.halve_after: null
attentive_reader.cooldown: 0.6
attentive_reader.weight_decay: 0.1
attentive_reader.dropout: 0.1
attentive_reader.trained_words: 1000
attentive_reader.batch_size: 128
attentive_reader.predict_over: entities
attentive_reader.shuffled_markers: 40
attentive_reader.epochs: 3
attentive_reader.curriculum: [1, 30, 30, 50, 50, 50, 50, 100, 100, 0]
attentive_reader.copy_init: true
attentive_reader.bilinear_rate: 0.1
attentive_reader.seeds: 3

impatient_reader.hidden_size: 64
impatient_reader.optimizer: muon
impatient_reader.learning_rate: 0.008
impatient_reader.halve_after: null
impatient_reader.cooldown: 0.6
impatient_reader.weight_decay: 0.1
impatient_reader.dropout: 0.1
impatient_reader.trained_words: 1000
impatient_reader.batch_size: 128
impatient_reader.predict_over: entities
impatient_reader.shuffled_markers: 40
impatient_reader.epochs: 3
impatient_reader.curriculum: [1, 30, 30, 50, 50, 50, 50, 100, 100, 0]
impatient_reader.copy_init: true
impatient_reader.seeds: 3

# This one wants a GPU. We estimate 30 GB for a batch of the longest passages, and a day or more on a CPU.
deep_lstm.hidden_size: 256
deep_lstm.optimizer: muon
deep_lstm.learning_rate: 0.004
deep_lstm.halve_after: null
deep_lstm.cooldown: 0.6
deep_lstm.weight_decay: 0.1
deep_lstm.dropout: 0.1
deep_lstm.trained_words: 1000
deep_lstm.batch_size: 512
deep_lstm.predict_over: entities
deep_lstm.shuffled_markers: 40
deep_lstm.epochs: 14
deep_lstm.curriculum: [1, 30, 30, 60, 60, 120, 120, 240, 240, 0]
deep_lstm.group_by_passage: false   # it cannot share the work on a passage

window_memnet.batch_size: 256   # an update moves every row of its ten tables, so it makes few
window_memnet.epochs: 3
window_memnet.halve_after: 2
window_memnet.seeds: 3
window_memnet_selfsup.batch_size: 256
window_memnet_selfsup.epochs: 2
window_memnet_selfsup.seeds: 3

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
match_reader.optimizer: muon
match_reader.learning_rate: 0.006
match_reader.halve_after: null
match_reader.cooldown: 0.6
match_reader.weight_decay: 0.1
match_reader.dropout: 0.1
match_reader.trained_words: 1000
match_reader.batch_size: 256
match_reader.epochs: 8
match_reader.curriculum: [50, 100, 0, 0]
masked_lm.lm_cue: "Highlights:"
