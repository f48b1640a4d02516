"""What an action's author uses: `@action`, its signature and its `Step`."""
