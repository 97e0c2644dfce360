"""Networks, space codecs, normalisers and the policy file. Knows no training."""
