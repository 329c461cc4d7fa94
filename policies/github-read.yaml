# Cloning, fetching, downloads and reading the REST API of GitHub. Built in: --policy github-read
# Nothing can be pushed or changed, even with a token that could.
version: 1

network_policies:
  github-read:
    endpoints:
      - host: github.com
        port: 443
        protocol: rest
        enforcement: enforce
        rules:
          - allow: {method: GET, path: "/**"}
          # git fetches with a POST.
          - allow: {method: POST, path: "/*/*/git-upload-pack"}
        deny_rules:
          # So that a push fails at its first request.
          - {method: GET, path: "/**/info/refs", query: {service: git-receive-pack}}
      - host: api.github.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: codeload.github.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: raw.githubusercontent.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: objects.githubusercontent.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: release-assets.githubusercontent.com
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only
