"""`agora record --human`: people play the real game on the usual page, and their episodes become captures."""
