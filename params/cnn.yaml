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
