"""The environment variables by which the hub's processes tell each other where things are."""

SERVER_ADDRESS = "ENVSERVER_ADDRESS"
GALLERY_URL = "ENVHUB_GALLERY_URL"  # On loopback, for a workspace's process.
GALLERY_PAGE = "ENVHUB_GALLERY_PAGE"  # For a browser.
HUB_API_URL = "JUPYTERHUB_API_URL"
HUB_ORIGIN = "JUPYTERHUB_HOST"  # Empty if all pages have one origin.
HUB_TOKEN = "JUPYTERHUB_API_TOKEN"
IS_TRIAL = "ENVHUB_TRIAL"
SOCKET_FOLDER = "JUPYTER_RUNTIME_DIR"  # A workspace's own, which no other account can enter.
WORKSPACE_PREFIX = "JUPYTERHUB_SERVICE_PREFIX"
