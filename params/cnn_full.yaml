# Questions rebuilt from all the CNN stories, split as the official corpus is. The recipes were
# chosen on dev, and docs/differences.md explains them. All but the Deep LSTM's suit two CPU cores.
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

stanford_reader:
  <<: &muon               # the lines that `*muon` repeats below
    optimizer: muon
    halve_after: null
    cooldown: 0.6
    weight_decay: 0.1
    dropout: 0.1
    trained_words: 1000   # the other words keep their first vectors, which they would overfit
  learning_rate: 0.006
  bilinear_rate: 0.1
  batch_size: 128
  curriculum: [20, 50, 50, 50, 50, 50, 50, 100, 100, 0]
  seeds: 5

# The paper's own training. Its batches stay grouped by passage, which a CPU needs.
papers_recipe:
  hidden_size: 128
  epochs: 30
  patience_epochs: 5
  seeds: 5
papers_tanh.seeds: 3

# The reader's ablations, and the unchanged reader that they are compared with
control:
  hidden_size: 64
  learning_rate: 0.008
  batch_size: 256
  epochs: 12
  seeds: 3

# The reader of `cnn_quick`, which is the budget of each step in chapter 5's two walks
quick:
  hidden_size: 80
  epochs: 2
  batch_size: 224
  learning_rate: 0.008
  cooldown: 0.7
  dropout: 0
  trained_words: 500
  copy_init: true
  attention_loss: 1
  eval_every: 525
  curriculum: [
    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 20, 20, 20, 20, 20, 20, 20, 20,
    30, 30, 30, 30, 30, 30, 30, 30, 30, 30, 50, 50, 50, 100, 100, 0,
  ]
  seeds: 3

# Less data needs more passes.
reader_1_percent: {epochs: 20, seeds: 1}
reader_3_percent: {epochs: 14, seeds: 1}
reader_10_percent: {epochs: 9, seeds: 1}
reader_30_percent: {epochs: 6, seeds: 1}

# The other rows of Table 2
uniform_reader:
  <<: &hermann            # the lines that `*hermann` repeats below
    <<: *muon
    learning_rate: 0.008
    batch_size: 128
    predict_over: entities
    shuffled_markers: 40
    copy_init: true
    seeds: 3
  epochs: 2
  curriculum: [100, 0, 0]   # it must count mentions, which takes the whole passage

attentive_reader:
  <<: *hermann
  hidden_size: 64
  epochs: 3
  curriculum: [1, 30, 30, 50, 50, 50, 50, 100, 100, 0]
  bilinear_rate: 0.1

impatient_reader:
  <<: *hermann
  hidden_size: 64
  epochs: 3
  curriculum: [1, 30, 30, 50, 50, 50, 50, 100, 100, 0]

# This one wants a GPU. We estimate 30 GB for a batch of the longest passages, and a day or more on a CPU.
deep_lstm:
  <<: *muon
  hidden_size: 256
  learning_rate: 0.004
  batch_size: 512
  predict_over: entities
  shuffled_markers: 40
  epochs: 14
  curriculum: [1, 30, 30, 60, 60, 120, 120, 240, 240, 0]
  group_by_passage: false   # it cannot share the work on a passage

window_memnet:
  batch_size: 256   # an update moves every row of its ten tables, so it makes few
  epochs: 3
  halve_after: 2
  seeds: 3

window_memnet_selfsup:
  batch_size: 256
  epochs: 2
  seeds: 3

# Beyond the paper
attention_sum:
  hidden_size: 64
  epochs: 3

gated_attention:
  hidden_size: 48
  question_flag: true
  epochs: 2

match_reader:
  <<: *muon
  hidden_size: 32
  vocabulary_size: 30000
  learning_rate: 0.006
  batch_size: 256
  epochs: 8
  curriculum: [50, 100, 0, 0]

masked_lm.lm_cue: "Highlights:"
