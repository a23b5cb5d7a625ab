# Generated text that needs no download. Its figures show that the code works, and reproduce nothing.
source: demo
parser: auto
train_missing: true   # every model takes seconds, so the tables fill themselves
seeds: 1
stanford_reader.seeds: 3
window_memnet_selfsup.seeds: 3

embeddings: random
embedding_dim: 32
hidden_size: 32
dropout: 0.1
optimizer: adam
learning_rate: 0.01
batch_size: 64
group_by_passage: true
epochs: 4
copy_init: true     # two aids for small data: see docs/differences.md
attention_loss: 1
checkpoint_seconds: 2

language_model: none   # so that nothing is downloaded
gated_attention.hidden_size: 16
gated_attention.question_flag: true
gated_attention.epochs: 1
attention_sum.epochs: 2
match_reader.hidden_size: 16
match_reader.epochs: 1
impatient_reader.epochs: 1   # these four are slow, so they are cut short, which lowers their scores
deep_lstm.epochs: 2
uniform_reader.epochs: 2
papers_recipe.epochs: 2
papers_recipe.seeds: 1
