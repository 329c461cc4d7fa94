# Downloads from the public Python and npm indexes and from the archives of Debian, Ubuntu and
# Alpine, and no uploads. Built in: --policy packages
# It is for any program, since installers run from virtual environments and build scripts.
version: 1

network_policies:
  python:
    endpoints:
      - {host: pypi.org, port: 443, protocol: rest, enforcement: enforce, access: read-only}
      - host: files.pythonhosted.org
        port: 443
        protocol: rest
        enforcement: enforce
        access: read-only

  npm:
    endpoints:
      - host: registry.npmjs.org
        port: 443
        protocol: rest
        enforcement: enforce
        # A scoped package is /@scope%2Fname.
        allow_encoded_slash: true
        rules:
          - allow: {method: GET, path: "/**"}
          # `npm install` asks for advisories.
          - allow: {method: POST, path: /-/npm/v1/security/advisories/bulk}
          - allow: {method: POST, path: /-/npm/v1/security/audits/quick}

  # apt uses plain HTTP by default, and checks signatures itself.
  debian:
    endpoints:
      - host: deb.debian.org
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: security.debian.org
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: archive.debian.org
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only

  ubuntu:
    endpoints:
      - host: archive.ubuntu.com
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: security.ubuntu.com
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: ports.ubuntu.com
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only
      - host: old-releases.ubuntu.com
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only

  alpine:
    endpoints:
      - host: dl-cdn.alpinelinux.org
        ports: [80, 443]
        protocol: rest
        enforcement: enforce
        access: read-only
