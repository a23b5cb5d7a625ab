"""The paper's error analysis: what the questions need, and which of them each system gets right."""
