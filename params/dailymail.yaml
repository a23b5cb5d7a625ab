# The official Daily Mail questions, with the paper's recipe.
extends: cnn
source: dailymail
hidden_size: 256
eval_every: 10000   # dev is sixteen times the size of CNN's
attention_sum.hidden_size: 512
gated_attention.dropout: 0.1
