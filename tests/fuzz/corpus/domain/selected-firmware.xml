<domain type='kvm'>
<name>a</name>
<memory>65536</memory>
<os firmware='efi'>
<type machine='q35'>hvm</type>
<firmware>
<feature enabled='yes' name='enrolled-keys'/>
<feature enabled='yes' name='secure-boot'/>
</firmware>
<loader secure='yes' type='pflash'>/code.fd</loader>
<nvram template='/vars.fd'>/a.fd</nvram>
</os>
<features>
<smm state='on'/>
</features>
<devices>
<tpm model='tpm-crb'><backend type='emulator'/></tpm>
</devices>
<launchSecurity type='sev-snp'/>
</domain>
