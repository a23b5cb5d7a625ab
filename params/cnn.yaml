# The official CNN questions, with the paper's recipe (its section 4.1).
source: cnn
parser: stanza
embeddings: glove
embedding_dim: 100
vocabulary_size: 50000
relabel: true
hidden_size: 128   # in each direction, as in the authors' code
dropout: 0.2
optimizer: sgd
learning_rate: 0.1
batch_size: 32
clip_norm: 10
epochs: 30
seeds: 5
papers_tanh.seeds: 3

# Hermann et al. (2015): RMSProp and no pretrained vectors. The values are from within the grids they searched.
deep_lstm.embeddings: random
deep_lstm.hidden_size: 256
deep_lstm.optimizer: rmsprop
deep_lstm.learning_rate: 0.0001
deep_lstm.dropout: 0.1
deep_lstm.seeds: 1
uniform_reader.embeddings: random
uniform_reader.hidden_size: 256
uniform_reader.optimizer: rmsprop
uniform_reader.learning_rate: 0.00005
uniform_reader.seeds: 1
attentive_reader.embeddings: random
attentive_reader.hidden_size: 256
attentive_reader.optimizer: rmsprop
attentive_reader.learning_rate: 0.00005
attentive_reader.seeds: 1
impatient_reader.embeddings: random
impatient_reader.hidden_size: 256
impatient_reader.optimizer: rmsprop
impatient_reader.learning_rate: 0.00005
impatient_reader.seeds: 1

# Hill et al. (2016). They update after each question, so their rates (0.005 and 0.025) are multiplied by the batch.
window_memnet.embeddings: random
window_memnet.dropout: 0
window_memnet.learning_rate: 0.16
window_memnet.seeds: 1
window_memnet_selfsup.embeddings: random
window_memnet_selfsup.embedding_dim: 300
window_memnet_selfsup.dropout: 0
window_memnet_selfsup.learning_rate: 0.8
window_memnet_selfsup.seeds: 11   # the size of their ensemble

# Kadlec et al. (2016)
attention_sum.embeddings: random
attention_sum.hidden_size: 384
attention_sum.shuffle_entities: true
attention_sum.dropout: 0
attention_sum.optimizer: adam
attention_sum.learning_rate: 0.001
attention_sum.epochs: 3   # they found that it converges in about two
attention_sum.seeds: 1

# Dhingra et al. (2017)
gated_attention.relabel: false
gated_attention.hidden_size: 256
gated_attention.optimizer: adam
gated_attention.learning_rate: 0.0005
gated_attention.halve_after: 2
gated_attention.epochs: 10
gated_attention.seeds: 1

# Ours, as for the rebuilt corpus
match_reader.train_embeddings: false
match_reader.hidden_size: 32
match_reader.optimizer: adam
match_reader.learning_rate: 0.003
match_reader.group_by_passage: true
match_reader.halve_after: 2
match_reader.epochs: 4
match_reader.seeds: 1
