# The data of `cnn_full`, with the quickest recipe that we know by which the Stanford reader reaches the paper's score.
# It was chosen on dev. The network is the paper's, and docs/differences.md explains the rest.
# `make bench BENCH=record` times it.
extends: cnn_full

classifier.train_fraction: 0.01   # as good on dev as 3%, with less to parse

stanford_reader.hidden_size: 80
stanford_reader.epochs: 2
stanford_reader.batch_size: 224
stanford_reader.learning_rate: 0.008
stanford_reader.cooldown: 0.7
stanford_reader.dropout: 0          # two epochs hardly overfit, and without it a word's tokens share their work
stanford_reader.trained_words: 500
stanford_reader.copy_init: true
stanford_reader.attention_loss: 1
stanford_reader.eval_every: 525     # three times an epoch
stanford_reader.curriculum: [       # tokens for each question, in 40 equal stages
  1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,   # only the sentences with the answers
  20, 20, 20, 20, 20, 20, 20, 20,
  30, 30, 30, 30, 30, 30, 30, 30, 30, 30,
  50, 50, 50, 100, 100,
  0,                                                # whole passages
]

# The ablations are as quick as the reader, and the paper's recipe is as on `cnn_full`.
control.hidden_size: 80
control.epochs: 2
control.batch_size: 224
papers_recipe.eval_every: 1000
