from uuid import uuid4

from django.contrib.auth.models import AbstractBaseUser, BaseUserManager, PermissionsMixin
from django.db import models


class Member(AbstractBaseUser, PermissionsMixin):
    """As unlike Django's user as may be: a UUID for a key, and an address for a name."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    address = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    euros = models.IntegerField(default=0)

    USERNAME_FIELD = EMAIL_FIELD = "address"
    objects = BaseUserManager()
