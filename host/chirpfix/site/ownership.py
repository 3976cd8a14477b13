from chirpfix.site.trainings import check_model_belongs

__all__ = ["check_model_belongs"]
