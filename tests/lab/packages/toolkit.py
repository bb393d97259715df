def real_folder():
    return None


def packages():
    return []
