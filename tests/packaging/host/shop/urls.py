from django.urls import include, path

urlpatterns = [path("flows/", include("agentflow.urls"))]
