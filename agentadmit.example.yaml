# Copy this file to agentadmit.yaml. docs/configuration.md describes every key.

# For the hosted AgentAdmit service, paste both from your AgentAdmit dashboard.
# To use the built-in local authority, which needs no account, delete these two lines.
app_id: app_PASTE_YOUR_APP_ID
api_key: aa_test_PASTE_YOUR_API_KEY

# The rest is optional. Relative paths resolve beside this file.
# database: demo.db   # or postgres://gate@db.internal/shop
# state_dir: state
# hide: [secret, users.email]
# only: [customers, orders]
# scopes: [db:read, db:write]
# trusted: [masked_users]   # views that may read what is hidden
# password_file: gate.password   # this and the next three are for PostgreSQL
# owner_role: app
# statistics: true
# same_as: postgres://gate@old-host.internal/shop
# limits: { query_seconds: 10, max_rows: 200, max_bytes: 40000, confirm_wait_seconds: 40, confirm_minutes: 15 }
# undo: { days: 7 }

# For a team's service, which docs/service.md describes. The first two need the local authority.
# approvers: [ana, raj]
# approvals: 2
# http: { url: "https://db.example.com", listen: "127.0.0.1:8080", trusted_proxy: 127.0.0.1 }
# notify: { url: "https://hooks.example.com/abc" }
