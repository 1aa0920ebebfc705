<domain type='kvm'>
<name>l1</name>
<uuid>0f1e2d3c-4b5a-4978-8695-a4b3c2d1e0f9</uuid>
<metadata>
<nsev:guest xmlns:nsev='urn:nsev:guest:1'>
<nsev:nested asids='8' huge-pages='yes'>
<nsev:window size-mib='1024'/>
<nsev:window base='0x180000000' size-mib='2'/>
</nsev:nested>
<nsev:rendered>
<nsev:change what='windows' value='sev_l1_window=2M@0x100000000'/>
</nsev:rendered>
</nsev:guest>
</metadata>
<memory unit='GiB'>8</memory>
<os>
<type arch='x86_64' machine='q35'>hvm</type>
<kernel>/a</kernel>
<cmdline>quiet sev_l1_window=2M@0x100000000</cmdline>
</os>
</domain>
