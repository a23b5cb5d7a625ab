# Questions rebuilt from all the Daily Mail stories, split as the official corpus is.
extends: cnn_full
source: dailymail_stories
held_out: none
wide_questions: 0   # its test split is larger than `wide` would be
papers_recipe.hidden_size: 256
eval_every: 10000   # dev is sixteen times the size of CNN's
quick.eval_every: 10000
