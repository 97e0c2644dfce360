"""What users ask for: settings in, a result out."""
