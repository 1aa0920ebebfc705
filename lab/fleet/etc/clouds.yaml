clouds:
  admin:
    auth: {auth_url: "http://10.23.0.1:5000/v3", username: admin, password: admin, project_name: admin,
           user_domain_id: default, project_domain_id: default}
  bank:
    auth: {auth_url: "http://10.23.0.1:5000/v3", username: bank, password: bank, project_name: bank,
           user_domain_id: default, project_domain_id: default}
  shop:
    auth: {auth_url: "http://10.23.0.1:5000/v3", username: shop, password: shop, project_name: shop,
           user_domain_id: default, project_domain_id: default}
