from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
# `pytest --hypothesis-profile=deep` hunts for longer, on fresh examples.
settings.register_profile(
    "deep", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile("seeded")
