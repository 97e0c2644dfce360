"""Evolution around any learner: genetic gates, and the search for an output layer."""
