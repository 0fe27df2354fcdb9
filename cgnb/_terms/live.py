from .base import Live as Live
