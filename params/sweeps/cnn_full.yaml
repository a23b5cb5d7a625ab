# The whole paper on questions rebuilt from all the CNN stories: the reference runs, the most important first.
dataset: cnn_full
slurm: {minutes: 720, cpus: 4, memory_gb: 16}

runs:
  # The paper's two systems
  - notebook: "02"   # with the baselines and the frame rules
  - notebook: "03"
    system: stanford_reader
    seed: [0, 1, 2, 3, 4]

  # Table 3, each template alone, and accuracy against the amount of data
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
      - classifier_10_percent
      - classifier_30_percent
      - classifier_100_percent
  - notebook: "03"
    system: stanford_reader
    variant: [reader_1_percent, reader_3_percent, reader_10_percent, reader_30_percent]

  # Table 3 with other readings, and with no parser
  - notebook: "02"
    parser: none
  - notebook: "02"
    parser: none
    variant:
      - without_in_question
      - without_frequency
      - without_position
      - without_ngram_match
      - without_word_distance
      - without_cooccurrence
  - notebook: "02"
    parser: none
    plain_distance: [nearest, aligned]
    variant:
      - plain
      - plain_without_in_question
      - plain_without_frequency
      - plain_without_position
      - plain_without_ngram_match
      - plain_without_word_distance
      - plain_without_cooccurrence
  - notebook: "02"
    plain_distance: aligned
    variant:
      - plain
      - plain_without_in_question
      - plain_without_frequency
      - plain_without_position
      - plain_without_ngram_match
      - plain_without_word_distance
      - plain_without_cooccurrence
      - plain_without_dependency_match

  # The paper's own recipe, which alone gives verdicts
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

  # Our recipe, with one thing changed
  - notebook: "03"
    system: stanford_reader
    variant: [control, original_ids, tanh_attention, output_layer, whole_vocabulary]
    seed: [0, 1, 2]
  - notebook: "03"
    system: stanford_reader
    variant: [dot_attention, shuffled_ids, random_embeddings, uniform_start, lstm]
  - notebook: "03"
    system: stanford_reader
    variant: [control, original_ids, tanh_attention]
    epochs: 24   # twice theirs, to see whether dev has stopped rising

  # The two walks, and context between sentences
  - notebook: "03"
    system: stanford_reader
    variant:
      - quick
      - walk_shuffled_markers
      - walk_lstm
      - walk_random_vectors
      - walk_tanh
      - walk_output_layer
      - walk_vocabulary
      - walk_papers_training
      - walk_curriculum
      - walk_muon
      - walk_frozen_words
      - walk_cooldown
      - whole_passages
      - single_sentences
    seed: [0, 1, 2]

  # The other rows of Table 2
  - notebook: "03"
    system: [uniform_reader, attentive_reader, impatient_reader, window_memnet, window_memnet_selfsup]
    seed: [0, 1, 2]

  # Beyond the paper. Notebook 07 adds the language model and the blends.
  - notebook: "03"
    system: [match_reader, attention_sum, gated_attention]

  # It wants a GPU with 40 GB. Without one, delete this block.
  - notebook: "03"
    system: deep_lstm
