from django.urls import path

from agentflow.console import views

urlpatterns = [
    path("", views.home, name="home"),
    path("tasks/", views.tasks, name="tasks"),
    path("tasks/<str:thread_id>/", views.task, name="task"),
    path("tasks/<str:thread_id>/retry/", views.retry, name="retry"),
    path("tasks/<str:thread_id>/effects/<uuid:effect_id>/resolve/", views.resolve, name="resolve"),
    path("tasks/<str:thread_id>/files/<slug:sha256>/", views.file, name="task-file"),
]
