# Questions rebuilt from CNN stories. The recipe suits tens of thousands of questions; `cnn_full` is for all of them.
source: cnn_stories
parser: auto

embeddings: glove
embedding_dim: 50
train_embeddings: false   # too few examples of most words to improve on GloVe
vocabulary_size: 20000
hidden_size: 64
optimizer: adam
learning_rate: 0.003
group_by_passage: true    # each passage is encoded once for all its questions
epochs: 5

# Two aids that the paper does not use, without which the reader learns little from so few questions.
copy_init: true
attention_loss: 1

seeds: 1
stanford_reader.seeds: 5
window_memnet_selfsup.seeds: 3
papers_recipe.hidden_size: 128
papers_recipe.seeds: 1
deep_lstm.epochs: 1          # these two cannot share the work on a passage
impatient_reader.epochs: 1
window_memnet.train_embeddings: true   # a memory network has little else to learn
window_memnet_selfsup.train_embeddings: true
window_memnet.epochs: 3
window_memnet_selfsup.epochs: 3

# Beyond the paper. Each value was chosen on dev.
attention_sum.hidden_size: 96
attention_sum.learning_rate: 0.005
attention_sum.dropout: 0.1
attention_sum.halve_after: 4
attention_sum.epochs: 6
gated_attention.hidden_size: 48
gated_attention.question_flag: true   # their qe-comm, which helps where data is short
gated_attention.halve_after: 3
gated_attention.epochs: 4
match_reader.hidden_size: 32
match_reader.halve_after: 2
match_reader.epochs: 4
