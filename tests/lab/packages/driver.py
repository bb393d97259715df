def packages(platform):
    return []
