# The questions of `cnn_full`, less a split `wide` on which claims are decided. The recipes are quicker, and chosen on dev.
# docs/differences.md explains them, and docs/results.md says which have been run.
source: cnn_stories
splits: official
held_out: cnn_held_out.txt
wide_questions: 20000
tagger: rules
parser: auto
classifier.train_fraction: 0.03
train_beyond: false
masked_lm.lm_cue: "Highlights:"

embeddings: glove
trained_words: 1000       # the other words keep their first vectors, which they would overfit
hidden_size: 64
dropout: 0.1
optimizer: muon
learning_rate: 0.008
bilinear_rate: 0.1
weight_decay: 0.1
cooldown: 0.6
batch_size: 128
group_by_passage: true
epochs: 3
curriculum: [20, 50, 50, 50, 50, 50, 50, 100, 100, 0]
seeds: 3

stanford_reader.hidden_size: 128
stanford_reader.learning_rate: 0.006
stanford_reader.epochs: 4
stanford_reader.seeds: 5
papers_recipe.epochs: 2
papers_recipe.dropout: 0.2
papers_recipe.embedding_init: uniform

# The reader's ablations, and the unchanged reader that they are compared with
control.hidden_size: 64
control.learning_rate: 0.008
control.epochs: 3
control.seeds: 3

# Hermann et al.'s readers
uniform_reader.predict_over: entities
uniform_reader.shuffled_markers: 40
uniform_reader.copy_init: true
uniform_reader.epochs: 1
uniform_reader.curriculum: [20, 100, 0]   # it must count mentions, which takes the whole passage
attentive_reader.predict_over: entities
attentive_reader.shuffled_markers: 40
attentive_reader.copy_init: true
attentive_reader.curriculum: [1, 30, 30, 50, 50, 50, 50, 100, 100, 0]
impatient_reader.predict_over: entities
impatient_reader.shuffled_markers: 40
impatient_reader.copy_init: true
impatient_reader.curriculum: [1, 30, 30, 50, 50, 50, 50, 100, 100, 0]
deep_lstm.predict_over: entities
deep_lstm.shuffled_markers: 40
deep_lstm.group_by_passage: false   # it cannot share the work on a passage
deep_lstm.epochs: 2
deep_lstm.curriculum: [1, 1, 1, 30, 30, 60, 60, 120, 240, 0]

match_reader.hidden_size: 32
match_reader.vocabulary_size: 30000
