import logging

# Which test is the first to compile depends on the cache, so the notice would come in any of them.
logging.getLogger("designfold._compiler").setLevel(logging.ERROR)
