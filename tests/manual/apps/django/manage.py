"""A Django REST framework application with one view, and the page's settings."""

import django
import settings
from django.core.management import execute_from_command_line

django.conf.settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    ROOT_URLCONF="urls",
    **{name: value for name, value in vars(settings).items() if name.isupper()},
)
execute_from_command_line()
