"""Loaded as an actions module, this makes a worker like that of a project with no connection pool."""

from django.conf import settings

del settings.DATABASES["default"]["OPTIONS"]["pool"]
