<domain xmlns:n='urn:nsev:guest:1'><uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
<metadata><a:b xmlns:a='urn:a' c='>'><n:guest/></a:b></metadata><launchSecurity type='sev'/></domain>
