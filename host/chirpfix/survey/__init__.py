"""A field campaign: labelling a survey, judging its progress, and training the site's model."""
