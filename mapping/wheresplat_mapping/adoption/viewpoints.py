CAMERA = None


def choose_viewpoints(*a):
    pass
