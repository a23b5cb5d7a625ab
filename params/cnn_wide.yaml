# `cnn_full` with a further split, `wide`, on which the claims are decided, and with quicker recipes, chosen on dev.
extends: cnn_full
wide_questions: 20000

stanford_reader.optimizer: muon
stanford_reader.learning_rate: 0.006
stanford_reader.bilinear_rate: 0.1
stanford_reader.weight_decay: 0.1
stanford_reader.dropout: 0.1
stanford_reader.trained_words: 1000   # the other words keep their first vectors, which they would overfit
stanford_reader.batch_size: 128
stanford_reader.halve_after: null
stanford_reader.cooldown: 0.6
stanford_reader.curriculum: [20, 50, 50, 50, 50, 50, 50, 100, 100, 0]
stanford_reader.seeds: 5
