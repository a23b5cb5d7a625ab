# The whole paper on the official Daily Mail questions.
dataset: dailymail
slurm: {minutes: 720, cpus: 4, gpus: 1, memory_gb: 64}

runs:
  # Table 2
  - notebook: "02"   # the baselines, the frame rules and the classifier
  - notebook: "03"
    system: stanford_reader
    variant: [null, original_ids]
    seed: [0, 1, 2, 3, 4]
  - notebook: "03"
    system: [deep_lstm, uniform_reader, attentive_reader, impatient_reader, window_memnet]
  - notebook: "03"
    system: window_memnet_selfsup
    seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]

  # Table 3, each template alone, and accuracy against the size of the training set
  - notebook: "02"
    variant:
      - without_in_passage
      - without_in_question
      - without_frequency
      - without_position
      - without_ngram_match
      - without_word_distance
      - without_cooccurrence
      - without_dependency_match
      - plain
      - plain_without_in_passage
      - plain_without_in_question
      - plain_without_frequency
      - plain_without_position
      - plain_without_ngram_match
      - plain_without_word_distance
      - plain_without_cooccurrence
      - plain_without_dependency_match
      - only_in_passage
      - only_in_question
      - only_frequency
      - only_position
      - only_ngram_match
      - only_word_distance
      - only_cooccurrence
      - only_dependency_match
      - classifier_1_percent
      - classifier_3_percent
      - classifier_10_percent
      - classifier_30_percent

  # The paper's own recipe, with the authors' initialisation, which alone gives verdicts
  - notebook: "03"
    system: stanford_reader
    variant: papers_recipe
    seed: [0, 1, 2, 3, 4]
  - notebook: "03"
    system: stanford_reader
    variant: papers_tanh
    seed: [0, 1, 2]
  - notebook: "03"
    system: stanford_reader
    variant: papers_recipe
    single_sentences: true
    seed: [0, 1, 2]
  - notebook: "03"
    system: stanford_reader
    variant: papers_recipe
    output_layer: true
    seed: [0, 1, 2]
  - notebook: "03"
    system: stanford_reader
    variant: papers_recipe
    predict_over: vocabulary
    seed: [0, 1, 2]
  - notebook: "03"
    system: stanford_reader
    variant: papers_recipe
    relabel: false
    seed: [0, 1, 2]

  # The reader with one thing changed
  - notebook: "03"
    system: stanford_reader
    variant:
      - tanh_attention
      - dot_attention
      - output_layer
      - whole_vocabulary
      - shuffled_ids
      - random_embeddings
      - uniform_start
      - lstm
      - reader_1_percent
      - reader_3_percent
      - reader_10_percent
      - reader_30_percent

  # Beyond the paper. Notebook 07 adds the language model and the blends.
  - notebook: "03"
    system: [attention_sum, gated_attention, match_reader]
