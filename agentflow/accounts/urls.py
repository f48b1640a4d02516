from django.contrib.auth import views
from django.urls import path, reverse_lazy

urlpatterns = [
    path(
        "sign-in/",
        views.LoginView.as_view(template_name="agentflow/sign_in.html", next_page="agentflow:home"),
        name="sign-in",
    ),
    path("sign-out/", views.LogoutView.as_view(next_page="agentflow:sign-in"), name="sign-out"),
    path(
        "set-password/<uidb64>/<token>/",
        views.PasswordResetConfirmView.as_view(
            template_name="agentflow/set_password.html",
            post_reset_login=True,
            success_url=reverse_lazy("agentflow:home"),
        ),
        name="set-password",
    ),
]
