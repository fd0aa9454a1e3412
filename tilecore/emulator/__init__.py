"""Running Ascend C without CANN: our own headers, and building and running a user's operator."""
