from django.urls import path

from approvals import views

urlpatterns = [
    path("inbox/", views.inbox, name="inbox"),
    path("approvals/<uuid:approval_id>/", views.decision, name="decision"),
    path("approvals/<uuid:approval_id>/files/<slug:sha256>/", views.file, name="approval-file"),
    path(
        "approvals/<uuid:approval_id>/files/<slug:sha256>/<int:number>.png", views.file, name="approval-file"
    ),
]
