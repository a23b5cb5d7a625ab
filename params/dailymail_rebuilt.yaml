# Questions rebuilt from Daily Mail stories.
extends: cnn_rebuilt
source: dailymail_stories
